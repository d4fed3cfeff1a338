@echo off
rem Windows: double-click this to set Outrider up and start it.
setlocal
set "python=py -3"
%python% -c "pass" >nul 2>nul
if %errorlevel% neq 0 set "python=python"
rem Without Python, Windows has a "python" that only points to its store.
%python% -c "pass" >nul 2>nul
if %errorlevel% neq 0 (
    echo Outrider needs Python. Run "winget install Python.Python.3.13", or get it from
    echo https://www.python.org/downloads/windows/ and then start again.
    pause
    exit /b 1
)
%python% "%~dp0start.py" %*
set "status=%errorlevel%"
if %status% neq 0 pause
exit /b %status%
